# Talk while the model is thinking: a correction, a backchannel, side talk, and "stop".
voice: {words_per_second: 2}
agents: [Ada]
script:
  - {text: </response> Paris., takes: 2}
  - </response> Rome.
  - {text: </response> Oslo., takes: 2}
  - {text: </response> Bern., takes: 2}
  - {text: </response> Never said., takes: 2}
steps:
  - speech: {speaker: sam, text: "Ada, what is the capital of France?", seconds: 2}
  - wait: 1
  - speech: {speaker: sam, text: "Sorry Ada, I mean Italy.", seconds: 2}
  - never: {type: phrase, text: Paris., within: 2}
  - expect: {type: response, text: Rome.}

  - speech: {speaker: sam, text: "Ada, and Norway?", seconds: 1}
  - wait: 0.5
  - speech: {speaker: sam, text: mm hm, seconds: 0.5}
  - never: {type: message, text: mm hm, within: 3}
  - expect: {type: response, text: Oslo.}

  - speech: {speaker: sam, text: "Ada, and Switzerland?", seconds: 1}
  - wait: 0.5
  - speech: {speaker: lee, text: "Sam, did you feed the cat this morning?", seconds: 3}
  - never: {type: phrase, within: 0.2}
  - expect: {type: response, text: Bern., within: 0.1}
  - wait: 3

  - speech: {speaker: sam, text: "Ada, and Peru?", seconds: 1}
  - wait: 0.5
  - speech: {speaker: sam, text: Never mind., seconds: 0.6}
  - never: {type: phrase, within: 10}
  - expect: {type: silence, cause: told to stop}
