# A burst costs one model call. A correction that arrives mid-turn drops the draft, so there is one answer.
agents:
  - name: Ada
script:
  - {text: </response> Boil them for ten minutes., takes: 2}  # Dropped before anyone hears it.
  - {text: </response> Boil them for six minutes., takes: 2}
steps:
  - say: {speaker: sam, text: "Ada, quick question"}
  - say: {speaker: sam, text: I have four eggs}
  - say: {speaker: sam, text: "how long do I boil them?"}
  - wait: 1
  - say: {speaker: sam, text: "Ada, I want them soft"}
  - never: {contains: ten minutes, within: 1.5}
  - expect: {type: response, contains: six minutes, within: 0.5}
  - never: {type: response, within: 60}
