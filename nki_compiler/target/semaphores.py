"""The assignment of a core's semaphores to its engines and DMA queues."""

from nki_compiler.target.devices import DMA_ENGINES

SEMAPHORES = 256
BARRIER_SEMAPHORE = 2
"""The semaphore on which the five engines synchronize at a loop barrier. Semaphores 0 to 2 belong to the runtime."""

ENGINE_SEMAPHORE = {"gpsimd": 3, "scalar": 4, "tensor": 5, "vector": 6, "sync": 7}
"""The semaphore that each engine's instructions increment when they complete."""

QUEUES = ("software", "hardware_sync", "hardware_scalar", "static", "link", "collective")
"""DMA queues: one for each source of descriptors, one for transfers between the two cores, and one for collectives.

Each of the 16 DMA engines works through a queue in order, and signals each transfer even if it has no part in it.
So a complete transfer proves that all earlier ones of its queue are complete.
"""

SEMAPHORES_PER_QUEUE = 16
QUEUE_SEMAPHORE = {queue: SEMAPHORES_PER_QUEUE * (1 + index) for index, queue in enumerate(QUEUES)}
"""The first semaphore of each queue. Transfer k of the queue signals that semaphore plus k mod 16."""

TRANSFER_INCREMENT = DMA_ENGINES
"""The amount that a complete transfer has added to its semaphore: 1 from each DMA engine."""
