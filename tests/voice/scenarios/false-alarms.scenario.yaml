# A cough pauses at most. The agent's echo and "I see" change nothing. "Yeah" to a question is an answer.
voice: {words_per_second: 2}
agents: [Ada]
script:
  - </response> Walk to the bus stop on the corner, take the number nine, and ride it all the way to the harbour.
  - </response> There is a ferry too. Shall I look it up? It only takes a moment, and it is often quicker.
  - </response> It leaves at noon.
steps:
  - speech: {speaker: sam, text: "Ada, how do I get to the harbour?", seconds: 2}
  - wait: 1
  - speech: {speaker: sam, text: the bus stop on the corner, seconds: 3}
  - speech: {speaker: sam, seconds: 0.3}
  - speech: {speaker: sam, text: I see, seconds: 0.4}
  - speech: {speaker: sam, seconds: 1}
  - expect: {type: pause, at: 7.2}
  - expect: {type: resume, at: 7.7}
  - never: {type: interrupted, within: 20}
  - speech: {speaker: sam, text: "Ada, is there another way?", seconds: 2}
  - expect: {type: message, seq: 3}
  - wait: 5
  - speech: {speaker: sam, text: yeah, seconds: 0.4}
  - expect: {type: interrupted, contains: "look it up?", within: 0}
  - expect: {type: message, text: yeah}
  - expect: {type: response, text: It leaves at noon.}
