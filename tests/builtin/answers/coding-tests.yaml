ct-01:
  right:
    - |
      def run_lengths(text):
          from itertools import groupby
          return [(c, len(list(run))) for c, run in groupby(text)]
  wrong:
    - |
      def run_lengths(text):
          return [(c, text.count(c)) for c in dict.fromkeys(text)]
ct-02:
  right:
    - |
      def unique(items):
          return list(dict.fromkeys(items))
  wrong:
    - |
      def unique(items):
          return sorted(set(items))
ct-03:
  right:
    - |
      def batches(items, size):
          return [items[i : i + size] for i in range(0, len(items), size)]
  wrong:
    - |
      def batches(items, size):
          return [items[i * size : (i + 1) * size] for i in range(len(items) // size)]
ct-04:
  right:
    - |
      def is_leap(year):
          return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
  wrong:
    - |
      def is_leap(year):
          return year % 4 == 0 and year % 100 != 0
ct-05:
  right:
    - |
      def median(numbers):
          import statistics
          return statistics.median(numbers)
  wrong:
    - |
      def median(numbers):
          return sorted(numbers)[len(numbers) // 2]
ct-06:
  right:
    - |
      def balanced(text):
          stack = []
          for c in text:
              if c in '([{':
                  stack.append(')]}'['([{'.index(c)])
              elif c in ')]}' and (not stack or stack.pop() != c):
                  return False
          return not stack
  wrong:
    - |
      def balanced(text):
          return all(text.count(a) == text.count(b) for a, b in ('()', '[]', '{}'))
ct-07:
  right:
    - |
      def merge(intervals):
          out = []
          for a, b in sorted(intervals):
              if out and a <= out[-1][1]:
                  out[-1] = (out[-1][0], max(b, out[-1][1]))
              else:
                  out.append((a, b))
          return out
  wrong:
    - |
      def merge(intervals):
          out = []
          for a, b in sorted(intervals):
              if out and a <= out[-1][1]:
                  out[-1] = (out[-1][0], b)
              else:
                  out.append((a, b))
          return out
ct-08:
  right:
    - |
      def flatten(items):
          return [x for i in items for x in (flatten(i) if isinstance(i, list) else [i])]
  wrong:
    - |
      def flatten(items):
          return [x for i in items for x in (i if isinstance(i, list) else [i])]
ct-09:
  right:
    - |
      def seconds(text):
          import re
          return sum(int(n) * dict(h=3600, m=60, s=1)[u] for n, u in re.findall(r'(\d+)(.)', text))
  wrong:
    - |
      def seconds(text):
          import re
          return sum(int(n) * u for n, u in zip(re.findall(r'\d+', text), (3600, 60, 1)))
ct-10:
  right:
    - |
      def newest(versions):
          return max(versions, key=lambda v: [int(p) for p in v.split('.')])
  wrong:
    - |
      def newest(versions):
          return max(versions)
ct-11:
  right:
    - |
      def from_roman(text):
          v = [dict(I=1, V=5, X=10, L=50, C=100, D=500, M=1000)[c] for c in text]
          return sum(-a if a < b else a for a, b in zip(v, v[1:] + [0]))
  wrong:
    - |
      def from_roman(text):
          return sum(dict(I=1, V=5, X=10, L=50, C=100, D=500, M=1000)[c] for c in text)
ct-12:
  right:
    - |
      def fewest_coins(coins, amount):
          best = [0]
          for n in range(1, amount + 1):
              best.append(min([best[n - c] + 1 for c in coins if c <= n] + [amount + 1]))
          return best[-1] if best[-1] <= amount else -1
  wrong:
    - |
      def fewest_coins(coins, amount):
          count = 0
          for c in sorted(coins, reverse=True):
              count, amount = count + amount // c, amount % c
          return -1 if amount else count
ct-13:
  right:
    - |
      def commonest(text):
          words = text.lower().split()
          return max(sorted(words), key=words.count)
  wrong:
    - |
      def commonest(text):
          words = text.lower().split()
          return max(words, key=words.count)
ct-14:
  right:
    - |
      def rotate(grid):
          return [list(row) for row in zip(*grid[::-1])]
  wrong:
    - |
      def rotate(grid):
          return [list(row) for row in zip(*grid)]
ct-15:
  right:
    - |
      def column(number):
          return column((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ''
  wrong:
    - |
      def column(number):
          return column(number // 26) + chr(64 + number % 26) if number else ''
ct-16:
  right:
    - |
      def overlay(base, extra):
          out = dict(base)
          for k, v in extra.items():
              both = isinstance(v, dict) and isinstance(out.get(k), dict)
              out[k] = overlay(out[k], v) if both else v
          return out
  wrong:
    - |
      def overlay(base, extra):
          return {**base, **extra}
ct-17:
  right:
    - |
      def hops(graph, start, end):
          seen = {start}
          for steps in range(len(graph)):
              if end in seen:
                  return steps
              seen |= {n for node in seen for n in graph[node]}
  wrong:
    - |
      def hops(graph, start, end):
          if start == end:
              return 0
          for n in graph[start]:
              return 1 + hops(graph, n, end)
ct-18:
  right:
    - |
      def find(items, wanted):
          return items.index(wanted) if wanted in items else -1
  wrong:
    - |
      def find(items, wanted):
          return items.index(wanted)
ct-19:
  right:
    - |
      def tagged(tag, tags=None):
          return [*(tags or []), tag]
  wrong:
    - |
      def tagged(tag, tags=None):
          tags = tags or []
          tags.append(tag)
          return tags
ct-20:
  right:
    - |
      def shares(cents, people):
          return [cents // people + (n < cents % people) for n in range(people)]
  wrong:
    - |
      def shares(cents, people):
          return [cents // people + cents % people] + [cents // people] * (people - 1)
