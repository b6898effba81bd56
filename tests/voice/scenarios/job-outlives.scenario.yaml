# Talk over the note, while the question is being written and while the job runs. The result waits for a gap.
voice: {words_per_second: 2}
agents:
  - name: Ada
    delegates:
      - {name: weather, description: Forecasts., answer: Rain until noon., takes: 8}
script:
  - {text: "</response> Let me check that. </delegation> Will it rain in the town at any time today?", takes: 9, chunk: 1}
  - </response> Rain until noon.
steps:
  - speech: {speaker: sam, text: "Ada, will it rain?", seconds: 1}
  - expect: {type: phrase, text: Let me check that.}
  - wait: 0.5
  - speech: {speaker: lee, text: "Sam, where are my boots?", seconds: 2}
  - expect: stop
  - expect: {type: delegate, to: weather}
  - expect: {type: interrupted, heard: Let me}
  - wait: 6
  - speech: {speaker: lee, text: "Sam, did you leave them out in the shed again?", seconds: 4}
  - expect: result
  - never: {type: phrase, within: 0.2}
  - expect: {type: phrase, text: Rain until noon., within: 0.1}
