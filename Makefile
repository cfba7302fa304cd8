PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo docs test format weights

install: $(VENV)/.installed

# The demo needs none of the development tools.
demo: $(BIN)/invscat
	$(BIN)/invscat demo -o demo

docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# `make weights MODEL=digits.ring1` remakes a shipped model. Each was trained on one thread.
DATA ?= build/data
SCENES.digits.ring16 := digits --setup ring16 --count 120000
SCENES.digits.ring1 := digits --setup ring1 --count 600000 --cells 44
SCENES.cylinders.ring16 := cylinders --setup ring16 --count 120000 --cells 44
SCENES.cylinders.ring1 := $(SCENES.cylinders.ring16)
SCENES.general.ring16 := general --setup ring16 --count 80000
SCENES.general.ring1 := $(SCENES.general.ring16)
SCENES.geneisp-digits.ring16 := digits --setup ring16 --cells 44 --total-fields
SCENES.geneisp-digits.ring1 := $(SCENES.geneisp-digits.ring16)
SCENES.uniaxial.uniaxial-tm := mixed --setup uniaxial-tm --anisotropy uniaxial --count 80000 --cells 48
SCENES.uniaxial.uniaxial-te := mixed --setup uniaxial-te --anisotropy uniaxial --count 64000 --cells 56
SCENES.digits-3d.sphere1 := digits --setup sphere1 --cells 25
TRAINING.digits.ring16 := --minutes 16
TRAINING.digits.ring1 := --minutes 36 --batch 768 --architecture width=288,depth=6,channels=16,blocks=1
TRAINING.cylinders.ring16 := --minutes 28 --architecture components=224,width=256,depth=3,maps=4,channels=32,blocks=4
TRAINING.cylinders.ring1 := --minutes 28 --batch 512 --architecture width=224,depth=6,channels=16,blocks=2
TRAINING.general.ring16 := --minutes 20 --architecture depth=3,maps=4,channels=32
TRAINING.general.ring1 := --minutes 7 --batch 512 --architecture width=224,depth=4,channels=16,blocks=1
TRAINING.geneisp-digits.ring16 := --method geneisp --losses current,permittivity,scattering --steps 3000
TRAINING.geneisp-digits.ring1 := --method geneisp --losses current,permittivity,scattering --steps 7000 --architecture width=256,depth=4,nodes=16
TRAINING.uniaxial.uniaxial-tm := --steps 20000 --architecture width=320,depth=3,maps=4,channels=32,blocks=5
TRAINING.uniaxial.uniaxial-te := --steps 24000 --architecture width=288,depth=3,maps=6,channels=48,blocks=5
TRAINING.digits-3d.sphere1 := --steps 6000 --architecture width=256,depth=4,maps=0,channels=24,blocks=2

weights: install
ifeq ($(MODEL),universal)
	mkdir -p $(DATA)
	OMP_NUM_THREADS=1 $(BIN)/invscat train --method universal --workers 1 --minutes 100 -o $(DATA)/initial.safetensors
	OMP_NUM_THREADS=1 $(BIN)/invscat train --method universal --workers 1 --minutes 110 --rate 4e-4 --seed 1 \
		--initial-model $(DATA)/initial.safetensors -o $(DATA)/$(MODEL).safetensors
else
	$(if $(SCENES.$(MODEL)),,$(error Give MODEL=universal, or MODEL=NAME.SETUP as in MODEL=digits.ring1))
	$(BIN)/invscat dataset $(SCENES.$(MODEL)) -o $(DATA)/$(MODEL).h5
	OMP_NUM_THREADS=1 $(BIN)/invscat train $(DATA)/$(MODEL).h5 --setup $(subst .,,$(suffix $(MODEL))) \
		$(TRAINING.$(MODEL)) -o $(DATA)/$(MODEL).safetensors
endif
	cp $(DATA)/$(MODEL).safetensors src/invscat/learning/models/weights/

$(BIN)/pip: .python-version
	$(PYTHON) -m venv $(VENV)
	touch $@

$(BIN)/invscat: pyproject.toml constraints.txt $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .

$(VENV)/.installed: pyproject.toml constraints.txt $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
