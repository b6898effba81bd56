# Talk that never pauses holds an answer back for max_hold, and no longer.
voice: {words_per_second: 2, max_hold: 5}
agents: [Ada]
script: [</response> Paris.]
steps:
  - speech: {speaker: lee, text: "Kim, you would not believe what happened to me on the way here", seconds: 30, background: true}
  - speech: {speaker: sam, text: "Ada, what is the capital of France?", seconds: 2}
  - never: {type: phrase, within: 5}
  - expect: {type: phrase, text: Paris., within: 0.5}
  - never: interrupted
