# A result that is cut off is told again after the interrupter's question, but not a third time.
voice: {words_per_second: 2}
agents:
  - name: Ada
    delegates:
      - {name: weather, description: Forecasts., answer: Rain until noon., takes: 8}
script:
  - </response> One moment. </delegation> Will it rain?
  - </response> Sam, the forecast says that there is rain until noon.
  - </response> Paris.
  - </response> As I was saying, Sam, there is rain until noon.
steps:
  - speech: {speaker: sam, text: "Ada, will it rain?", seconds: 1}
  - expect: {type: response, contains: forecast}
  - wait: 1
  - speech: {speaker: lee, text: "Ada, what is the capital of France?", seconds: 2}
  - expect: {type: interrupted, heard: "Sam, the forecast"}
  - expect: {type: response, text: Paris.}
  - expect: unheard
  - expect: {type: response, contains: As I was saying}
  - wait: 0.5
  - speech: {speaker: sam, text: Stop., seconds: 0.5}
  - expect: interrupted
  - never: {type: unheard, within: 60}
