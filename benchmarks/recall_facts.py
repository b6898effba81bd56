"""Model-written facts for the `recall` suite. Recall was tuned on the even rows; the odd ones are held back.

Each row has what someone says, a question, the same question in other words, and a word of the right answer.
In what is said, " / " starts a reply by someone else, and " ... " a line by the same person much later.
"PASTE" puts the sentence inside a long message.
"""

_ROWS = """
the wifi password is marmot72 | what is the wifi password? | how do I get on the wireless here? | marmot72
our flight leaves from gate B14 | which gate does our flight leave from? | where do we board the plane? | b14
the plumber is called Orsolya | what is the plumber called? | who did we get in for the plumbing? | orsolya
the spare key is under the watering can | where is the spare key? | where's the extra key hidden? | watering
grandad is allergic to celery | what is grandad allergic to? | any allergies for grandpa? | celery
the rent is 1340 a month | how much is the rent? | what do we pay monthly for the flat? | 1340
the new kitten is named Pistachio | what is the new kitten named? | what did we call the cat? | pistachio
the bins go out on Thursday | which day do the bins go out? | when is the trash collected? | thursday
the hotel is in Trieste | which city is the hotel in? | where's our accommodation? | trieste
the bike lock code is 6029 | what is the bike lock code? | combination for the bicycle lock? | 6029
we are painting the hall ochre | what colour are we painting the hall? | which paint for the hallway? | ochre
the wedding is in October | which month is the wedding in? | when are they getting married? | october
the car is parked on Larch Street | where is the car parked? | where did we leave the car? | larch
the book club is reading Persuasion | what is the book club reading? | which novel for book club? | persuasion
the dentist moved to room 212 | which room did the dentist move to? | where's the dental office now? | 212
my niece is learning the oboe | which instrument is my niece learning? | what does my niece play? | oboe
the cake should be lemon | what flavour should the cake be? | what kind of cake am I baking? | lemon
the landlord's surname is Achebe | what is the landlord's surname? | our landlord's last name? | achebe
the ladder is in the neighbour's shed | where is the ladder? | who borrowed our ladder? | shed
the parcel number is 88317 | what is the parcel number? | tracking number for the package? | 88317
staging db listens on 6543 | which port does the staging db listen on? | staging database port? | 6543
Imke is on call until the 19th | who is on call? | who's the on-call engineer this week? | imke
we capped the offsite budget at 7200 | what's the offsite budget? | how much can we spend on the offsite? | 7200
the TLS cert expires on 3 March | when does the TLS cert expire? | when must we renew the certificate? | march
invoices go to Thandiwe in accounts | who do invoices go to? | where should I send this invoice? | thandiwe
the release is codenamed Heron | what's the release codenamed? | remind me of the release's code name | heron
mum takes 40 mg of atorvastatin at night | how much atorvastatin does mum take? | mum's nightly dose? | 40
the boiler was serviced by Halvorsen Ltd | who serviced the boiler? | which firm did the boiler service? | halvorsen
booked Osteria Nino for the anniversary | where did we book for the anniversary? | anniversary restaurant? | nino
Theo wears size 33 shoes now | what size shoes does Theo wear? | how big are Theo's feet? | 33
passports are in the blue folder | where are the passports? | I can't find my passport, any idea? | blue
the vet said Rufus weighs 27 kilos | how much does Rufus weigh? | how heavy is Rufus? | 27
anyone know the alarm code? / it's 90417 | what's the alarm code? | how do I disarm the alarm? | 90417
where is choir practice / St Brendan's | where is choir practice? | where does the choir rehearse? | brendan
who's picking up the keg? / Wojtek is | who is picking up the keg? | who fetches the keg? | wojtek
what time is the ferry? / 6:50 sharp | what time is the ferry? | when does our boat sail? | 6:50
my locker is 118 ... they moved me to locker 342 | which is my locker? | what's my locker number? | 342
piano lessons are on Monday ... piano is Saturday from now on | when are piano lessons? | which day is piano? | saturday
the garage pin is 5521 / no wait, it's 5512 | what is the garage pin? | code for the garage? | 5512
the picnic is at Alder Park / sorry, that changed, it's Fenwick | where is the picnic? | picnic location? | fenwick
the caterer is Maribel ... scratch Maribel, we hired Joaquin | who is the caterer? | who does the catering? | joaquin
the coach leaves from bay K7 ... correction: not K7 but M2 | which bay does the coach leave from? | coach bay? | m2
der Zählerstand war 48213 | wie war der Zählerstand? | was stand auf dem Zähler? | 48213
la contraseña del garaje es lince9 | ¿cuál es la contraseña del garaje? | ¿qué clave tiene el garaje? | lince9
le médecin s'appelle Dr Vasseur | comment s'appelle le médecin ? | quel est le nom du medecin ? | vasseur
ключи от дачи лежат у Зинаиды | где ключи от дачи? | у кого дачный ключ? | зинаиды
会议室的密码是7734 | 会议室的密码是多少？ | 进会议室要输什么？ | 7734
駐車場は地下三階です | 駐車場はどこですか？ | 車は何階に駐車した？ | 地下三階
회식 장소는 을지로입니다 | 회식 장소가 어디예요? | 회식은 어디서 해요? | 을지로
موعد الطبيب يوم الثلاثاء | متى موعد الطبيب؟ | متى نذهب إلى الطبيب؟ | الثلاثاء
PASTE Deposits are refunded within 45 days of moving out. | when are deposits refunded? | when do we get the deposit back? | 45
PASTE The warranty covers the compressor for 11 years. | how long is the compressor warranty? | is the compressor guaranteed? | 11
PASTE Visitors must sign in with Mr Okonjo at the lodge. | who do visitors sign in with? | where do guests sign in? | okonjo
PASTE The tournament entry fee is 85 euros per team. | what's the tournament entry fee? | cost of entering the tournament? | 85
I'm vegetarian but Ines is coeliac | who is coeliac? | what can't Ines eat? | coeliac
the electrician quoted 960 for the rewiring | what did the electrician quote? | price of the electrical work? | 960
dad's birthday is the 23rd of June | when is dad's birthday? | when was my father born? | june
the kids' teacher is Ms Lindqvist | who is the kids' teacher? | who teaches the children? | lindqvist
our insurance policy number is HX-44190 | what's our insurance policy number? | reference for the insurer? | 44190
we chose Postgres over Mongo for billing | what did we choose for billing? | which database does billing use? | postgres
"""  # noqa: E501

FACTS = [tuple(row.split(" | ")) for row in _ROWS.strip().splitlines()]

# Nothing above bears on these, so every line that they bring up is wasted.
UNRELATED = (
    *("what is the capital of Portugal?", "tell me a joke", "what's 17 times 23?", "thanks!"),
    *("how do I boil an egg?", "who wrote Moby Dick?", "how far away is the moon?", "good morning"),
    *("write a haiku about autumn", "translate hello into Swedish", "why is the sky blue?", "are you there?"),
    *("explain how vaccines work", "what's a good name for a goldfish?", "how many ounces in a pound?"),
    *("when did the Roman empire fall?", "is a tomato a fruit?", "give me a riddle", "what can you do?"),
    "what is the tallest mountain in Africa?",
)
