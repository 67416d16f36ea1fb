"""The best assignment of many rows to a few options with limited room.

Rows start at their best option. While one is over its limit, its price rises until the cheapest
chain of moves reaches an option with room (successive shortest paths). For each pair of options, a
heap keeps the rows of the first in order of what a move to the second would lose. A row has a mass,
and a move takes as much of it as the whole chain allows, so a few rows end up divided.
"""

import heapq

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import strict_kernel


@strict_kernel
def assign(
    gain: Array, mass: Array, room: Array, option: Index, prices: Array, held: Array
) -> None:
    """Maximise the total of `gain` × `held` (options × rows), which starts as zeros.

    `option` starts at each row's best under the starting `prices`, which must not be too high. They
    become the least that support the answer. Of equal rows, the last is moved first. Where all
    masses are 1 and the room is whole, no row is divided, and `option` ends as the answer.
    """
    count, spare = len(room), room.copy()
    for i in range(len(option)):
        held[option[i], i] = mass[i]
        spare[option[i]] -= mass[i]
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
        while spare[crowded] < 0:
            distance[:], settled[:] = np.inf, False
            a, distance[crowded] = crowded, 0.0
            while a >= 0 and spare[a] <= 0:
                settled[a], nearest = True, -1
                for b in range(count):
                    if settled[b]:
                        continue
                    heap = heaps[a * count + b]
                    while heap and held[a, -heap[0][1]] == 0:
                        heapq.heappop(heap)
                    # A row that would only pass through `a` can go straight to `b`. Otherwise a
                    # trace of it in `a` would limit every move.
                    if heap and (a == crowded or -heap[0][1] != mover[a]):
                        through = distance[a] + max(heap[0][0] + prices[b] - prices[a], 0.0)
                        if through < distance[b]:
                            distance[b], came_from[b], mover[b] = through, a, -heap[0][1]
                    if distance[b] < (np.inf if nearest < 0 else distance[nearest]):
                        nearest = b
                a = nearest
            # Rounding can leave a trace of excess with no row to move, or no room to move it to.
            if a < 0:
                break
            for b in range(count):
                prices[b] += distance[a] - distance[b] if settled[b] else 0.0
            moved, b = min(spare[a], -spare[crowded]), a
            while b != crowded:
                moved, b = min(moved, held[came_from[b], mover[b]]), came_from[b]
            spare[a] -= moved
            spare[crowded] += moved
            while a != crowded:
                i = mover[a]
                # Nothing ever leaves an option that has no limit.
                for b in range(count if room[a] < np.inf and held[a, i] == 0 else 0):
                    if b != a:
                        heapq.heappush(heaps[a * count + b], (gain[a, i] - gain[b, i], -i))
                option[i] = a
                held[a, i] += moved
                held[came_from[a], i] -= moved
                a = came_from[a]
