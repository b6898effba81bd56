# With no script, a real model plays Ada and Sam:
#   chimein run examples/persona.scenario.yaml --repeat 5
agents:
  - name: Ada
    instructions: Help the household.
    delegates: [calculator]
steps:
  - say: {speaker: sam, persona: You are baking and want advice. Ask Ada one short question.}
  - expect: response
  - say: {speaker: sam, text: "Ada, what is 48 times 365?"}
  - expect: {type: response, matches: "17,?520"}
