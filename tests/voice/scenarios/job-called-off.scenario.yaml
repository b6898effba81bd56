# "Stop" before a job has started keeps it from starting. Once it has started, it goes on.
voice: {words_per_second: 2}
agents:
  - name: Ada
    delegates:
      - {name: weather, description: Forecasts., answer: Rain until noon., takes: 8}
script:
  - {text: "</response> Let me check that. </delegation> Will it rain in the town at any time today?", takes: 9, chunk: 1}
  - </response> Let me check that. </delegation> Will it rain?
  - </response> Rain until noon.
steps:
  - speech: {speaker: sam, text: "Ada, will it rain?", seconds: 1}
  - expect: phrase
  - wait: 0.5
  - speech: {speaker: sam, text: "No, stop.", seconds: 1}
  - never: {type: delegate, within: 20}
  - expect: {type: interrupted, heard: Let me}
  - speech: {speaker: sam, text: "Ada, will it rain?", seconds: 1}
  - expect: delegate
  - speech: {speaker: sam, text: Stop., seconds: 0.4}
  - expect: interrupted
  - expect: {type: result, ok: true}
  - expect: {type: phrase, text: Rain until noon.}
