# Cut off while the model is still writing. "Stop" needs no answer, and a new question gets one.
voice: {words_per_second: 2}
agents: [Ada]
script:
  - {text: "</response> Heat the oven. Whisk four eggs. Fold in the flour. Bake it for an hour.", takes: 8, chunk: 4}
  - </response> Melt the butter. Add the sugar. Stir it well.
  - </response> About an hour.
steps:
  - speech: {speaker: sam, text: "Ada, how do I make a cake?", seconds: 2}
  - expect: {type: phrase, text: Heat the oven.}
  - wait: 0.8
  - speech: {speaker: sam, text: "Stop.", seconds: 0.2}
  - expect: {type: response, cut: true, within: 0}
  - expect: {type: interrupted, heard: Heat the, by: sam, within: 0}
  - never: {type: phrase, within: 10}
  - expect: {type: silence, cause: told to stop}

  - speech: {speaker: sam, text: "Ada, how do I make fudge?", seconds: 2}
  - wait: 1.75
  - speech: {speaker: lee, text: "Ada, how long does it take?", seconds: 3}
  - expect: {type: interrupted, heard: Melt the butter. Add, by: lee}
  - expect: {type: phrase, text: About an hour.}
