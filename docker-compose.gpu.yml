# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-gpu: &gpu
  environment:
    VOXSCREEN_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  worker: *gpu
  training: *gpu
