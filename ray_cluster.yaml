# An autoscaling cluster on AWS. docs/cluster.md has the steps, and deploy/iam.yaml the two roles.
cluster_name: rsic # deploy/iam.yaml names it too.
auth_mode: token # `ray up` copies your ~/.ray/auth_token to every node.
max_workers: 24
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2 # Keep it the same as your buckets'.
  cache_stopped_nodes: false # Spot machines cannot be stopped and started.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs only the driver. `gpus_on_demand` makes a job ask for GPU workers when none is up yet.
    resources: { CPU: 0, gpus_on_demand: 1 }
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: { Name: rsic-head }
      # Ray's default image has too old a GPU driver and Python.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 200, VolumeType: gp3, Encrypted: true }
      MetadataOptions: &metadata { HttpTokens: required }

  cpu_worker: # Tilers
    min_workers: 0
    max_workers: 16
    resources: { CPU: 16 }
    node_config:
      InstanceType: c6i.4xlarge
      IamInstanceProfile: { Name: rsic-worker }
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata

  gpu_worker: # Captioners, gallery shards and training, with tilers on the spare cores
    min_workers: 0
    max_workers: 8
    resources: { CPU: 8, GPU: 1 }
    node_config:
      InstanceType: g6.2xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: rsic-worker }
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata

file_mounts:
  ~/rsic-batch: .
cluster_synced_files: []
rsync_exclude: ["**/.git"]
rsync_filter: [".gitignore"]

# A worker may start days after its head, and Ray refuses one with another Ray or Python. So all is
# pinned: uv's version fixes Python's.
setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=300 update
  - sudo apt-get -o DPkg::Lock::Timeout=300 install --yes python3-venv
  # The image's own Python is older than the project's.
  - python3 -m venv ~/uv && ~/uv/bin/pip install --quiet uv==0.14.1
  - test -d ~/venv || ~/uv/bin/uv venv --managed-python --python "$(cat ~/rsic-batch/.python-version)" ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
  # The head gets faiss-gpu too: its build decides whether shards ask for a GPU.
  - ~/uv/bin/uv pip install --quiet --python ~/venv --no-deps -r ~/rsic-batch/deploy/requirements.txt
  - ~/uv/bin/uv pip install --quiet --python ~/venv --no-deps --reinstall ~/rsic-batch
head_setup_commands: []
worker_setup_commands: []

# The dashboard stays on the head's loopback: reach it through `ray dashboard ray_cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
