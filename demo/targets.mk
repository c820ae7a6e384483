# "make demo" shows semsg at work. "make demo KEEP=1" then leaves it running until Ctrl-C.

.PHONY: demo
demo:
	@scripts/install-packages build demo
	@$(HARNESS_PYTHON) demo/demo.py $(if $(filter-out 0 no,$(KEEP)),--keep)
