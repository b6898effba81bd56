# The same answer to a different question is no repeat, and neither is a person's repeated message.
# Only a message sent again under its id changes nothing.
script: [</response> Yes., </response> Yes., </response> Yes.]
steps:
  - say: {speaker: sam, text: "Ada, is a tomato a fruit?"}
  - expect: {type: response, text: Yes.}
  - say: {speaker: sam, text: "Ada, is a whale a mammal?"}
  - expect: {type: response, text: Yes.}
  - say: {speaker: sam, text: "Ada, is a whale a mammal?", id: third}
  - expect: {type: response, text: Yes.}
  - say: {speaker: sam, text: "Ada, is a whale a mammal?", id: third}
  - never: {type: response}
