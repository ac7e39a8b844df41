# Model-labelled: answers that each case must pass, and plausible ones that it must fail.
rl-01:
  right: ["Florps are grunts, so they cannot.\n\n**Answer:** No.", "No"]
  wrong: ["Answer: yes"]
rl-02:
  right: ["Answer: no"]
  wrong: ["Rain wets the street, no doubt.\nAnswer: yes"]
rl-03:
  right: ["The order is Ana, Ben, Dev, Cleo.\nAnswer: Dev"]
  wrong: ["The order is Ana, Dev, Ben, Cleo.\nAnswer: Ben"]
rl-04:
  right: ["Answer: Jun"]
  wrong: ["Answer: Ivo", "Answer: Ivo and Jun"]
rl-05:
  right: ["Answer: blue", "Answer: The blue box"]
  wrong: ["Answer: green"]
rl-06:
  right: ["12 + 21 = 33\nAnswer: $17", "**Answer: 17**"]
  wrong: ["50 - 33 = 17, so she spent 33.\nAnswer: 33"]
rl-07:
  right: ["Answer: 3"]
  wrong: ["Answer: 6"]
rl-08:
  right: ["Answer: 4"]
  wrong: ["Answer: 9"]
rl-09:
  right: ["Answer: 24"]
  wrong: ["Answer: 25"]
rl-10:
  right: ["Answer: 9"]
  wrong: ["Answer: 12"]
rl-11:
  right: ["Answer: 39"]
  wrong: ["Answer: 37"]
rl-12:
  right: ["Answer: 95"]
  wrong: ["Answer: 94"]
rl-13:
  right: ["Answer: 7.8"]
  wrong: ["Answer: 7.125"]
rl-14:
  right: ["Answer: 2/3", "Answer: $\\frac{2}{3}$"]
  wrong: ["Answer: 7/11"]
rl-15:
  right: ["Answer: 182"]
  wrong: ["Answer: 200"]
rl-16:
  right: ["Answer: 80"]
  wrong: ["Answer: 78.2"]
rl-17:
  right: ["Answer: 36"]
  wrong: ["Answer: 72"]
rl-18:
  right: ["Answer: 15"]
  wrong: ["Answer: 14"]
rl-19:
  right: ["Answer: 33"]
  wrong: ["Answer: 41"]
rl-20:
  right: ["Answer: 10"]
  wrong: ["Answer: 6"]
rl-21:
  right: ["Answer: Friday"]
  wrong: ["Answer: Thursday"]
rl-22:
  right: ["Answer: 14"]
  wrong: ["Answer: 13"]
