# One image for every role: api, worker, migrations and training.
FROM python:3.11.13-slim-bookworm

ENV PATH=/opt/voxscreen/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /src
COPY pyproject.toml constraints.txt ./
# The dependencies get a layer of their own, which a change to the source leaves in place.
# CTranslate2 loads CUDA 12's cuBLAS, whereas PyTorch brings CUDA 13's.
RUN python3 -m venv /opt/voxscreen \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install --constraint constraints.txt --requirement requirements.txt nvidia-cublas-cu12==12.9.3.13 \
    && useradd --uid 10001 --create-home voxscreen \
    && install -d -o voxscreen -g voxscreen -m 700 /data /keys /models /runs
COPY README.md LICENSE NOTICE ./
COPY src src
RUN pip install --no-deps .

ENV LD_LIBRARY_PATH=/opt/voxscreen/lib/python3.11/site-packages/nvidia/cublas/lib \
    VOXSCREEN_DATA_DIR=/data VOXSCREEN_KEY_DIR=/keys VOXSCREEN_CACHE_DIR=/models/converted HF_HOME=/models/hub
USER 10001
WORKDIR /runs
EXPOSE 8000
ENTRYPOINT ["voxscreen"]
CMD ["serve", "--host", "0.0.0.0"]
