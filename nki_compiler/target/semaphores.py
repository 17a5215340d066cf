"""Which of a core's semaphores serves what, and the DMA queues that own them."""

from nki_compiler.target.devices import DMA_ENGINES

SEMAPHORES = 256
BARRIER_SEMAPHORE = 2
"""Where the five engines meet at the edge of a loop. It and the two below it belong to the runtime."""

ENGINE_SEMAPHORE = {"gpsimd": 3, "scalar": 4, "tensor": 5, "vector": 6, "sync": 7}
"""The counter that an engine's instructions increment when they complete."""

QUEUES = ("software", "hardware_sync", "hardware_scalar", "static", "link")
"""DMA queues: one for each source of descriptors, and one for transfers between the two cores.

Each of the 16 DMA engines works through a queue in order, and signals each transfer even if it has no part in it.
So a complete transfer proves that all earlier ones of its queue are complete.
"""

SEMAPHORES_A_QUEUE = 16
QUEUE_SEMAPHORE = {queue: SEMAPHORES_A_QUEUE * (1 + index) for index, queue in enumerate(QUEUES)}
"""The first semaphore of each queue. Transfer k signals the one that lies k mod 16 above it."""

TRANSFER_INCREMENT = DMA_ENGINES
"""What a complete transfer has added to its semaphore: 1 from each DMA engine."""
