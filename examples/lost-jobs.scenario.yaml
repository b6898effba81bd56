# A job that times out, or that a crash interrupts, still ends in a result that people are told of.
agents:
  - name: Ada
    delegates:
      - {name: trains, description: Train times., answer: The next train is at 9:40., takes: 300, timeout: 30}
script:
  - </response> Checking. </delegation> When is the next train?
  - </response> The timetable is not answering.
  - </response> Trying again. </delegation> When is the next train to town?
  - </response> I was restarted, and lost that lookup.
steps:
  - say: {speaker: sam, text: "Ada, when is the next train?"}
  - never: {type: result, within: 29}
  - expect: {type: result, ok: false, outcome: timeout, within: 1}
  - expect: {type: response, contains: not answering}
  - say: {speaker: sam, text: "Ada, try again please"}
  - expect: {type: delegate, to: trains}
  - wait: 5
  - restart: crash
  - expect: {type: result, outcome: unknown, within: 0}
  - expect: {type: response, contains: restarted}
