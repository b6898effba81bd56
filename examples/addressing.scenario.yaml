# Under the default policy, the cues settle these turns: the script holds the answers, and no silences.
agents:
  - name: Ada
script:
  - </response> Lisbon.
  - </response> Madrid.
  - </response> Rome.
steps:
  - say: {speaker: sam, text: "Lee, did you book the flights?"}
  - expect: silence
  - wait: 5
  - say: {speaker: lee, text: "Yes Sam, I asked Ada about it yesterday."}  # Named, but not addressed.
  - expect: silence
  - wait: 5
  # Two people ask at once, and each gets an answer.
  - say: {speaker: sam, text: "Ada, what is the capital of Portugal?"}
  - say: {speaker: lee, text: "Ada, what is the capital of Spain?"}
  - expect: {type: response, text: Lisbon.}
  - expect: {type: response, text: Madrid.}
  - wait: 3
  - say: {speaker: lee, text: "And what about Italy?"}  # A follow-up needs no name.
  - expect: {type: response, text: Rome.}
