# chimein chat --config examples/household.yaml
decide: blend
talkativeness: 0.4
agents:
  - name: Ada
    aliases: [assistant]
    instructions: Help the household. Keep answers to a sentence or two.
    delegates:
      - calculator
      - name: bins
        description: Which day the rubbish and recycling bins are collected.
        examples: ["When do the bins go out?"]
        answer: Rubbish is collected on Tuesdays, and recycling on Fridays.
