# A failing model is an error and never a silence, and the room goes on. A hung one does not block input.
script:
  - {fails: The server answered 500.}
  - {text: </response> Too late., takes: 3600}
  - </response> Here I am.
  - {text: </response> It was a dark and, cut: true}
  - {text: "</response> Once upon a", fails: The connection was lost.}
steps:
  - say: {speaker: sam, text: "Ada, hello?"}
  - never: {type: silence, within: 1}
  - expect: {type: error, contains: "500"}
  - say: {speaker: sam, text: "Ada, are you there?"}
  - wait: 20
  - say: {speaker: sam, text: "Ada, still there?"}
  - expect: {type: response, text: Here I am., within: 0}
  - say: {speaker: sam, text: "Ada, tell me a story"}
  - expect: {type: response, cut: true}
  - say: {speaker: sam, text: "Ada, another one"}
  - expect: {type: response, text: Once upon a, cut: true}
  - expect: {type: error, contains: connection}
  - never: {type: response, within: 7200}
