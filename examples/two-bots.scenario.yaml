# Two agents that keep answering each other are stopped, until a person speaks again.
decide: model
max_agent_run: 3
agents:
  - name: Ada
  - name: Max
script:
  - </response> Max, what do you think?
  - </response> Ada, you first.
  - </response> Max, no, you first.
steps:
  - say: {speaker: sam, text: "Ada, tea or coffee?"}
  - expect: {type: response, agent: Ada}
  - expect: {type: response, agent: Max}
  - expect: {type: response, agent: Ada}
  - expect: {type: silence, agent: Max, cause: too many turns between agents}
  - never: {type: response, within: 3600}
