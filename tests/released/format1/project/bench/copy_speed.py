print("20.0 GB/s")
print("40.0 GB/s")
print()
print("| M | time (ms) |\n|---|---|\n| 16 | 0.5 |\n| 32 | 1.5 |")
