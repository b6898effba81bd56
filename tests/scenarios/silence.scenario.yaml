# No marker, piece of one, or reasoning is posted. A chosen silence is no error, and names its cause.
decide: model
script:
  - {text: "<think>They are talking to Lee.</think></silence>", chunk: 1, takes: 1}
  - {text: "</sil", chunk: 1, takes: 1}
  - {text: "<think>Secret plan.</think></response> Hello.", chunk: 1, takes: 1}
steps:
  - say: {speaker: sam, text: "Lee, seen my keys?"}
  - never: {type: delta, within: 1}
  - never: {type: error, within: 1}
  - expect: {type: silence, cause: the model chose silence}
  - say: {speaker: lee, text: "No, Sam."}
  - never: {type: delta, within: 1}
  - expect: silence
  - say: {speaker: lee, text: "Ada, say hello"}
  - never: {type: delta, matches: "[<>/]|S", within: 1}
  - expect: {type: response, text: Hello.}
