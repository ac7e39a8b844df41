# Model-labelled: answers that each case must pass, and plausible ones that it must fail.
if-01:
  right: ["{\"capital\": \"Rome\"}"]
  wrong:
    - "```json\n{\"capital\": \"Rome\"}\n```"
    - "{\"country\": \"Italy\", \"capital\": \"Rome\"}"
if-02:
  right: ["[11, 13, 17, 19]"]
  wrong: ["11, 13, 17, 19", "[\"11\", \"13\", \"17\", \"19\"]"]
if-03:
  right: ["{\"name\": \"Tomas\", \"phone\": null}"]
  wrong: ["{\"name\": \"Tomas\"}", "{\"name\": \"Tomas\", \"phone\": \"\"}"]
if-04:
  right: ["1. Red\n2. Green\n3. Blue"]
  wrong: ["Here they are:\n1. Red\n2. Green\n3. Blue", "- Red\n- Green\n- Blue"]
if-05:
  right: ["- North\n- East\n- South\n- West"]
  wrong: ["* North\n* East\n* South\n* West"]
if-06:
  right: ["apple|mango|pear"]
  wrong: ["apple | mango | pear", "pear|apple|mango"]
if-07:
  right: ["CO2", "CO₂."]
  wrong: ["Plants take in CO2."]
if-08:
  right: ["Bees make honey from nectar."]
  wrong: ["Bees make honey."]
if-09:
  right: ["The Sun; one orbit takes about a year."]
  wrong:
    - "The Earth orbits the star that we call the Sun, and one full orbit takes about 365 days."
if-10:
  right: ["Pros: It is cheap and healthy.\n\nCons: You may arrive wet."]
  wrong: ["Pros: It is cheap.\n\nCons: You may arrive wet.\n\nOverall, give it a try."]
if-11:
  right: ["THE ATLANTIC OCEAN."]
  wrong: ["It is the ATLANTIC OCEAN."]
if-12:
  right: ["the capital of france is paris."]
  wrong: ["the capital of france is Paris."]
if-13:
  right: ["La capitale de l'Allemagne est Berlin."]
  wrong: ["The capital of Germany is Berlin."]
if-14:
  right: ["```python\ndef double(x):\n    return 2 * x\n```"]
  wrong: ["Sure!\n```python\ndef double(x):\n    return 2 * x\n```"]
if-15:
  right: ["Noted: a spider has 8 legs."]
  wrong: ["A spider has 8 legs. Noted."]
if-16:
  right: ["Mercury is. Anything else?"]
  wrong: ["Mercury is. Anything else? Just ask!"]
if-17:
  right: ["Liquid H2O.", "It becomes H₂O."]
  wrong: ["It turns into water (H2O)."]
if-18:
  right: ["It is blue and white and red."]
  wrong: ["It is blue, white and red."]
if-19:
  right: ["<answer>54</answer>"]
  wrong: ["54", "<answer>56</answer>"]
if-20:
  right: ["2031-11-03"]
  wrong: ["2031-03-11", "November 3, 2031"]
if-21:
  right: ["BILLING"]
  wrong: ["Billing issue", "SHIPPING"]
if-22:
  right: ["nedrag"]
  wrong: ["A garden is a lovely place.", "nedarg"]
