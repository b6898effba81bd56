# The wait follows the words, and someone who goes on is not cut into.
voice: {words_per_second: 2}
agents: [Ada]
script:
  - </response> Paris.
  - </response> Rome and Madrid.
  - </response> Lisbon.
steps:
  - speech: {speaker: sam, text: "Ada, what is the capital of France?", seconds: 2}
  - expect: {type: phrase, text: Paris., within: 0.25}
  - wait: 2
  - speech: {speaker: sam, text: "Ada, what about Italy and, um", seconds: 2}
  - never: {type: message, within: 1.9}
  - speech: {speaker: sam, text: "Spain?", seconds: 0.5}
  - expect: {type: message, text: "Ada, what about Italy and, um Spain?", within: 0.25}
  - wait: 3
  - speech: {speaker: sam, text: "Ada, name a capital.", seconds: 1}
  - never: {type: phrase, within: 0.5}
  - speech: {speaker: sam, text: "One in Portugal.", seconds: 1}
  - expect: {type: message, text: "Ada, name a capital. One in Portugal."}
  - expect: {type: phrase, text: Lisbon.}
