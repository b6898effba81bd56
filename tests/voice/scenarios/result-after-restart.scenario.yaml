# Closing the room cuts a result off, so it is told on reopening. Once heard, it is not told again.
voice: {words_per_second: 2}
agents:
  - name: Ada
    delegates:
      - {name: weather, description: Forecasts., answer: Rain until noon., takes: 8}
script:
  - </response> One moment. </delegation> Will it rain?
  - </response> Sam, the forecast says rain until noon.
  - </response> Rain until noon, so do take an umbrella with you.
steps:
  - speech: {speaker: sam, text: "Ada, will it rain?", seconds: 1}
  - expect: {type: response, contains: forecast}
  - wait: 1
  - restart: clean
  - expect: {type: interrupted, heard: "Sam, the", by: null}
  - expect: {type: response, contains: umbrella}
  - wait: 2
  - speech: {speaker: sam, text: Stop., seconds: 0.5}
  - expect: interrupted
  - never: {type: unheard, within: 60}
