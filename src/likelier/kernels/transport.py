"""The best assignment of many rows to a few options with limited room.

Rows start at their best option. While one is over its limit, its price rises until the cheapest
chain of moves reaches an option with room (successive shortest paths). For each pair of options, a
heap keeps the rows of the first in order of what a move to the second would lose.
"""

import heapq

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import strict_kernel


@strict_kernel
def assign(gain: Array, room: Index, option: Index, prices: Array) -> None:
    """Maximise the total of `gain` (options × rows). `option` starts at each row's best
    under the starting `prices`, which must not be too high.

    They become the least that support the answer. Of equal rows, the last is moved first.
    """
    count, load = len(room), np.bincount(option, minlength=len(room))
    heaps = []
    for a in range(count):
        members = np.flatnonzero(option == a)
        for b in range(count):
            heap = [(gain[a, i] - gain[b, i], -i) for i in members[: len(members) * (a != b)]]
            heapq.heapify(heap)
            heaps.append(heap)
    distance, settled = np.empty(count), np.empty(count, np.bool_)
    came_from, mover = np.empty(count, np.int64), np.empty(count, np.int64)
    for crowded in range(count):
        while load[crowded] > room[crowded]:
            distance[:], settled[:] = np.inf, False
            a, distance[crowded] = crowded, 0.0
            while load[a] >= room[a]:
                settled[a], nearest = True, -1
                for b in range(count):
                    if settled[b]:
                        continue
                    heap = heaps[a * count + b]
                    while heap and option[-heap[0][1]] != a:
                        heapq.heappop(heap)
                    if heap:
                        through = distance[a] + max(heap[0][0] + prices[b] - prices[a], 0.0)
                        if through < distance[b]:
                            distance[b], came_from[b], mover[b] = through, a, -heap[0][1]
                    if nearest < 0 or distance[b] < distance[nearest]:
                        nearest = b
                a = nearest
            for b in range(count):
                prices[b] += distance[a] - distance[b] if settled[b] else 0.0
            load[a] += 1
            load[crowded] -= 1
            while a != crowded:
                i = mover[a]
                option[i] = a
                # Nothing ever leaves an option that has room for every row.
                for b in range(count if room[a] <= len(option) else 0):
                    if b != a:
                        heapq.heappush(heaps[a * count + b], (gain[a, i] - gain[b, i], -i))
                a = came_from[a]
