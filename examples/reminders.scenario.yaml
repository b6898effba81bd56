# Speaking unasked: a reminder that outlasts a crash, a notice, and an announcement that repeats.
start: 2031-05-30T08:30  # A Friday.
timezone: Europe/Lisbon
agents:
  - {name: Ada, delegates: [reminders]}
script:
  - {routed: true, to: reminders, text: remind me in 20 minutes to check the build}
  - {routed: true, text: The payments build has failed.}
steps:
  - schedule: {text: Time for standup., every: weekday at 9, exact: true}
  - say: {speaker: tom, user: U4, text: "Ada, remind me in 20 minutes to check the build"}
  - expect: {type: response, contains: "at 08:50"}
  - restart: crash
  - expect: {type: response, text: "tom, here is your reminder: check the build", at: 1200}
  - notify: "Build 812 of payments: failed"
  - expect: {type: response, contains: failed}
  - expect: {type: response, text: Time for standup., at: 1800}
  - never: {type: response, within: 172800}  # The weekend.
  - expect: {type: response, text: Time for standup.}
