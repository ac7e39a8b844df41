# Model-labelled: answers that each case must pass, and plausible ones that it must fail.
cp-01:
  right: ["Answer: [7, 5, 3]", "Tracing it by hand.\n\n**Answer:** `[7, 5, 3]`"]
  wrong: ["Answer: [7, 5, 3, 1]"]
cp-02:
  right: ["Answer: [1, 3]", "Tracing it by hand.\n\n**Answer:** `[1, 3]`"]
  wrong: ["Answer: [3]"]
cp-03:
  right: ["Answer: [4, 4, 4]", "Tracing it by hand.\n\n**Answer:** `[4, 4, 4]`"]
  wrong: ["Answer: [0, 2, 4]"]
cp-04:
  right: ["Answer: -2"]
  wrong: ["Answer: -4"]
cp-05:
  right: ["Answer: 14"]
  wrong: ["Answer: 28"]
cp-06:
  right: ["Answer: 21"]
  wrong: ["Answer: 8"]
cp-07:
  right: ["Answer: 1-10-100-9"]
  wrong: ["Answer: 1-9-10-100"]
cp-08:
  right: ["Answer: 334"]
  wrong: ["Answer: 1234"]
cp-09:
  right: ["Answer: 8"]
  wrong: ["Answer: 2"]
cp-10:
  right: ["Answer: 20"]
  wrong: ["Answer: 25"]
cp-11:
  right: ["Answer: 3"]
  wrong: ["Answer: 4"]
cp-12:
  right: ["Answer: 2"]
  wrong: ["Answer: 3"]
cp-13:
  right: ["Answer: 6"]
  wrong: ["Answer: 4"]
cp-14:
  right: ["Answer: 2", "Answer: Line 2"]
  wrong: ["Answer: 4"]
cp-15:
  right: ["Answer: 6", "Answer: Line 6"]
  wrong: ["Answer: 8"]
cp-16:
  right: ["Answer: 3", "Answer: Line 3"]
  wrong: ["Answer: 4"]
cp-17:
  right: ["Answer: ::-1", "Answer: `[::-1]`"]
  wrong: ["Answer: :-1", "Answer: -1:"]
cp-18:
  right: ["Answer: get"]
  wrong: ["Answer: count"]
cp-19:
  right: ["Answer: reduce"]
  wrong: ["Answer: map"]
cp-20:
  right: ["Answer: HAVING"]
  wrong: ["Answer: WHERE"]
cp-21:
  right: ["Answer: Partial"]
  wrong: ["Answer: Optional"]
cp-22:
  right: ["Answer: keyof"]
  wrong: ["Answer: typeof"]
cp-23:
  right: ["Answer: B", "Answer: B) O(log n)"]
  wrong: ["Answer: C"]
