# A message that arrives while a reply is streaming is answered once, after it.
script:
  - {text: </response> Whisk the eggs and fold in the flour., takes: 5, chunk: 5}
  - </response> Half an hour.
steps:
  - say: {speaker: sam, text: "Ada, how do I make a sponge?"}
  - expect: delta
  - say: {speaker: sam, text: "Ada, and how long does it bake?"}
  - expect: {type: response, text: Whisk the eggs and fold in the flour.}
  - expect: {type: response, text: Half an hour.}
  - never: {type: response, within: 60}
