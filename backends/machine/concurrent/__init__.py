"""The concurrent simulator: engines and DMA queues that nothing but semaphores keeps in order."""
