# Restarts are bounded, so that a stream of messages cannot starve an answer. There is no debounce either.
script:
  - {text: </response> First draft., takes: 2}
  - {text: </response> Second draft., takes: 2}
  - {text: </response> Here you are., takes: 2}
  - </response> And the rest.
  - </response> At once.
steps:
  - say: {speaker: sam, text: "Ada, plan my week"}
  - wait: 1
  - say: {speaker: sam, text: "Ada, include the gym"}
  - wait: 1
  - say: {speaker: sam, text: "Ada, and the shops"}
  - wait: 1
  - say: {speaker: sam, text: "Ada, and a haircut"}
  - never: {contains: draft, within: 0.5}
  - expect: {type: response, text: Here you are., at: 4}
  - expect: {type: response, text: And the rest.}
  - say: {speaker: sam, text: "Ada, are you there?"}
  - expect: {type: response, text: At once., within: 0}
