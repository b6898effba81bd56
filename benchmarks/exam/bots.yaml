# The exam's bots, model-written. A delegate gives the answer of each rule whose pattern is in the question.
household:
  name: Pepper
  instructions: Help the family with everyday things. Keep it short.
  delegates:
    weather:
      description: Local weather and forecasts.
      rules:
        'tom+or+ow|tmrw': Tomorrow is sunny, with a high of 19 degrees.
        'saturday|weekend': Saturday brings thunderstorms, 23 degrees.
        'sunday|weekend': Sunday is foggy, 8 degrees.
      otherwise: Today there is rain from 3pm, and it is 11 degrees.
    calendar:
      description: "The family calendar: appointments, clubs, visits and bin days."
      rules:
        'dentist': Noah's dentist appointment is on Wednesday at 4:15pm.
        'swim': Ivy's swimming lesson is on Thursday at 5:30pm.
        'bin|recycl|rubbish': The recycling bin goes out on Tuesday night.
        'piano': Piano is on Monday at 6:45pm.
        'grandma|gran\b': Grandma arrives on Friday at 11:20.
    groceries:
      description: Orders groceries for delivery.
      side_effects: true
      otherwise: Order G-5521 is placed.
shop:
  name: Shop Buddy
  instructions: You help the staff of a small homeware shop in its back office chat.
  delegates:
    stock:
      description: Stock levels and prices of the shop's products, such as mugs, kettles, candles and towels.
      rules:
        'mug': "Blue mugs: 143 in stock, at $9.50."
        'kettle': "Copper kettles: 12 in stock, at $64."
        'candle': "Fig candles: 37 in stock, at $18."
        'towel': "Linen towels: 58 in stock, at $22."
        'teapot': "Glass teapots: 26 in stock, at $31."
    orders:
      description: Looks up a customer's order by its number.
      examples: ["Where is order 1000?"]
      rules:
        '4471': Order 4471, for Mrs Okafor, was shipped on Monday with DHL.
        '4480': Order 4480, for Mr Brandt, is on hold because the payment failed.
        '4502': Order 4502, for Ms Liu, was delivered to a neighbour.
        '4519': Order 4519, for Mr Haddad, is being packed.
        '4533': Order 4533, for Mr Quinn, was delivered on Tuesday.
      otherwise: There is no such order.
    refund:
      description: Refunds a customer's order.
      side_effects: true
      otherwise: Refund R-208 has been issued.
game:
  name: gr1mbot_
  instructions: You help the moderators and players of the Ashfall game community. Be brief.
  delegates:
    servers:
      description: Status, player counts and restart times of the game servers.
      rules:
        '\beu\b|europe': The EU server is up, with 214 players.
        '\b(na|us)\b|america': The NA server is down for maintenance until 18:00 UTC.
        'asia': The Asia server is up, with 87 players.
        'restart|reset': Servers restart daily at 05:30 UTC.
      otherwise: EU is up with 214 players, Asia is up with 87, and NA is down for maintenance until 18:00 UTC.
    rules:
      description: The community's rules on trading, spoilers, macros, alt accounts and ban appeals.
      rules:
        'trad|sell': "Rule 4: selling items for real money is forbidden, and earns a 30 day ban."
        'spoil': "Rule 7: spoilers need tags for 14 days after a patch."
        'macro': "Rule 9: macros are forbidden in ranked play."
        '\balts?\b': "Rule 5: each player may have at most 2 alt accounts."
        'appeal': "Rule 12: appeal a ban within 21 days, in #tribunal."
    ban:
      description: Bans or mutes a player.
      side_effects: true
      otherwise: Done, and logged as case 903.
clinic:
  name: Ms. Finch
  instructions: You assist the front desk staff of a family clinic. Never guess about patients.
  delegates:
    schedule:
      description: The doctors' schedules and free appointment slots.
      rules:
        'patel': Dr Patel's next free slot is Tuesday at 10:40.
        'moreau': Dr Moreau's next free slot is Thursday at 2:20pm.
        'lindqvist': Dr Lindqvist's next free slot is Friday at 9:10.
      otherwise: The next free slot is with Dr Patel, on Tuesday at 10:40.
    handbook:
      description: "The clinic's handbook: fees, accepted insurance, opening hours and parking."
      rules:
        'no.?show|miss|late cancel': The fee for a missed appointment is $35.
        'insur|aetna|cigna|humana': We accept Aetna and Cigna. We do not accept Humana.
        'saturday|hours|open|clos': We open 8 to 6 on weekdays, and 9 to 12:30 on Saturdays.
        'park': Patients park free for 90 minutes in the Elm Street garage.
        'flu': A flu shot costs $28.
        'physical': A sports physical costs $55.
    book:
      description: Books an appointment for a patient.
      side_effects: true
      otherwise: The appointment is booked, with reference A-771.
study:
  name: Prof. Owl
  instructions: You help a group of first-year science students. Explain things briefly.
  delegates:
    course:
      description: "Course information: deadlines, exam dates, rooms and office hours."
      rules:
        'lab report|report': The lab report is due on 12 March, and may have at most 1500 words.
        'midterm': The midterm is on 21 March, in Curie Hall.
        'final': The final exam is on 28 May, in the Sports Centre.
        'office': Dr Nakamura's office hours are on Wednesdays at 3pm, in room B214.
        'problem set|pset': Problem set 4 is due on 17 March.
    library:
      description: Searches the university library's catalogue for books.
      rules:
        'campbell': "Campbell Biology: 3 copies, on shelf QH308."
        'atkins': "Atkins' Physical Chemistry: all copies are on loan until 19 March."
        'stewart': "Stewart's Calculus: 6 copies, on shelf QA303."
    reserve:
      description: Reserves a study room.
      side_effects: true
      otherwise: Study room 2C is reserved.
trip:
  name: Scout
  instructions: Help four friends to plan their trip to Portugal.
  delegates:
    trains:
      description: Train times and fares.
      rules:
        'porto\b': The train to Porto leaves at 09:39 and costs 34 euros.
        'sintra': The train to Sintra leaves at 08:11 and costs 5 euros.
        'faro': The train to Faro leaves at 10:02 and costs 27 euros.
        'coimbra': The train to Coimbra leaves at 07:45 and costs 21 euros.
    hotels:
      description: Finds hotels and hostels, with their prices.
      rules:
        'porto\b': "In Porto: Casa Ribeira, 88 euros a night, with breakfast."
        'lisbon': "In Lisbon: Alfama Nest, 112 euros a night, without breakfast."
        'faro': "In Faro: Mar Azul, 73 euros a night, with a pool."
    kitty:
      description: "The group's shared expenses: who has paid, and who owes what."
      otherwise: Jonas owes 46 euros, Bea owes 15 euros, and Ravi is owed 61 euros.
    tickets:
      description: Buys tickets with the group's card.
      side_effects: true
      otherwise: The tickets are bought, with reference TK-640.
assistant:
  name: Mika
  instructions: You are Dana's personal assistant.
  group: false
  delegates:
    agenda:
      description: Dana's calendar of meetings and appointments.
      rules:
        'tom+or+ow|tmrw': Tomorrow there is a budget review at 9:30 with Felix.
        'friday': On Friday there is lunch with Amara at 12:45.
        'vet': The vet appointment is on the 18th at 5:10pm.
        'hair': The haircut is on the 22nd at 11:15.
        '\beyes?\b|optic|optom': The eye test is on the 26th at 8:50am.
        'today|aftern': Today there is a call with the auditors at 3:20pm.
    contacts:
      description: Looks up people's phone numbers and email addresses.
      rules:
        'felix': "Felix Adler: 555-0142, felix@example.com."
        'amara': "Amara Obi: 555-0177, amara@example.org."
        'plumber|gus': "Gus, the plumber: 555-0119."
        'accountant|wanda': "Wanda Reyes, the accountant: 555-0163, wanda@example.net."
    mail:
      description: Sends an email.
      examples: ["Email Jo that the report is ready"]
      side_effects: true
      otherwise: The email has been sent.
farm:
  name: Tilda
  instructions: You help the crew of a mixed farm. They are busy, so be brief.
  delegates:
    sensors:
      description: "Live sensor readings: soil moisture, greenhouse temperature, water tank and cold store."
      rules:
        'north': Soil moisture in the north field is 17%.
        'south': Soil moisture in the south field is 42%.
        'green ?house': The greenhouse is at 29 degrees.
        'tank': The water tank is 63% full.
        'cold ?store': The cold store is at 3.5 degrees.
    herd:
      description: Records of each cow by tag number, with vaccinations, weights and calving dates.
      rules:
        '118': Cow 118 weighs 612 kg, and is due to calve on 9 April.
        '204': Cow 204 weighs 547 kg, and was vaccinated on 16 November.
        '331': Cow 331 weighs 583 kg, and is due to calve on 25 June.
        '276': Cow 276 is due to calve on 14 May, and was vaccinated on 3 October.
      otherwise: There is no record of that animal.
    irrigate:
      description: Turns the irrigation on or off.
      side_effects: true
      otherwise: The irrigation has been switched as asked.
software:
  name: Ada
  instructions: Help the team (sam, lee, priya and tom). Be brief, and invent nothing.
  delegates:
    tickets:
      description: "Looks up bug tickets such as PAY-101: status, assignee and priority."
      rules:
        '101': PAY-101 is in progress, assigned to lee, with high priority.
        '102': PAY-102 is open, assigned to priya.
        '103|csv': PAY-103, the CSV export bug, is closed. It was fixed by tom.
      otherwise: There is no such ticket.
    docs:
      description: "Searches the team's docs and runbooks: on-call rota, rollback, deploy freeze, staging, API rate limits, keys."
      rules:
        'roll(ing)?.?back': Roll back with `shipit rollback`. It takes about 4 minutes.
        'on.?call': Priya is on call this week.
        '\brate|\blimi?t|enterprise': The API allows 600 requests a minute, or 3000 for enterprise.
        'freeze': There are no deploys on Friday after 14:00.
        'rotat|\bkey': Rotate an API key with `vaultctl rotate api-key`.
    remind:
      description: Sets a reminder or timer, and reminds someone after a delay.
      otherwise: The reminder is set.
    deploy:
      description: Deploys a service to staging or production.
      side_effects: true
      rules:
        'payments': Deployed payments to production.
        'web': Deployed web to staging.
      otherwise: Deployed.
