"""The code that runs in the platform's interpreter, beside the tests.

It imports only the standard library, `model`, pytest, xdist and, lazily, the frameworks under test. So it never
conflicts with a pin. In a run it is imported as `_kernelmatrix.worker`: keep its imports relative.
"""
