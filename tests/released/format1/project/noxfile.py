import kernelmatrix.nox

kernelmatrix.nox.register()
