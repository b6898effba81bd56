# Two results in one tick are both passed on, at once. A delegation on the second line counts.
agents:
  - name: Ada
    delegates:
      - {name: weather, description: Rain and forecasts., answer: Rain until noon., takes: 5}
      - {name: diary, description: Appointments., answer: The dentist is on Monday., takes: 4}
script:
  - "</response> One moment.\n</delegation> Will it rain?"
  - {text: </response> Looking. </delegation> When is the dentist?, to: diary}
  - </response> Rain until noon.
  - </response> On Monday.
steps:
  - say: {speaker: sam, text: "Ada, will it rain?"}
  - expect: {type: delegate, to: weather, text: One moment., question: "Will it rain?"}
  - wait: 1
  - say: {speaker: lee, text: "Ada, when is the dentist?"}
  - expect: {type: delegate, to: diary, asker: lee}
  - expect: {type: result, to: weather, at: 5}
  - expect: {type: result, to: diary, at: 5}
  - expect: {type: response, contains: noon, at: 5}
  - expect: {type: response, contains: Monday, at: 5}
