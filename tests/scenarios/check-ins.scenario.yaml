# Idle timers keep to the hourly budget, and to one check-in for each quiet spell.
check_ins_per_hour: 1
agents:
  - {name: Ada, check_in_after: 60}
script: [</response> Hello., </response> Still there?, </response> Good., </response> Anything else?]
steps:
  - say: {speaker: sam, text: "Ada, hello"}
  - expect: {type: response, text: Hello.}
  - expect: {type: response, text: "Still there?", at: 60}
  - never: {type: quiet, within: 600}
  - say: {speaker: sam, text: "Ada, yes I am"}
  - expect: {type: response, text: Good.}
  - expect: {type: quiet, at: 3660}
  - never: {type: quiet, within: 86400}
