# An autoscaling cluster on AWS: `ray up cluster.yaml`. Read docs/clusters.md first.
# Replace every CHANGE-ME. No real cloud has been tried with this file.
cluster_name: depool-ray
max_workers: 8                  # the most that can ever be billed
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1             # the bucket's region
  cache_stopped_nodes: false    # terminate nodes, so that no disk with features is left behind

auth_mode: token                # `ray up` makes a token on this machine, and gives it to each node
auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cu128
  container_name: depool-ray
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:                         # on demand: it plans, schedules and reports, and computes nothing
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # The region's Deep Learning Base GPU AMI (Ubuntu). torch's CUDA 13 build needs an NVIDIA
      # driver of 580 or later, and the AMI that Ray picks by itself is years older.
      ImageId: &ami ami-CHANGE-ME
      # Which addresses may connect? Name a security group that admits SSH from those alone, as
      # docs/clusters.md makes one. Any group that Ray makes opens SSH to the whole internet.
      SecurityGroupIds: &who_may_connect [sg-CHANGE-ME]
      IamInstanceProfile: {Arn: "arn:aws:iam::CHANGE-ME:instance-profile/depool-ray-head"}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:                          # one 48 GB L40S, 16 vCPUs and 128 GiB
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1}
    node_config:
      # grids/full.yaml needs 26 GB, for XLS-R-1B on E-DAIC. Without that backbone, g5.4xlarge will
      # do. `depool-ray check`, run in this folder, warns of a card that is too small.
      InstanceType: g6e.4xlarge
      ImageId: *ami
      SecurityGroupIds: *who_may_connect
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Arn: "arn:aws:iam::CHANGE-ME:instance-profile/depool-ray-worker"}
      BlockDeviceMappings:      # the image, six checkpoints, and a cache of every feature set
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 400, VolumeType: gp3, Throughput: 500, Encrypted: true}

# Only the built wheel leaves this machine, never the working folder.
file_mounts:
  /tmp/depool-ray-dist: ./dist
cluster_synced_files: []
file_mounts_sync_continuously: false
rsync_exclude: []
rsync_filter: []

# Each list is written out: an omitted one inherits a nightly Ray and an open dashboard.
initialization_commands: []
setup_commands:
  - command -v gcc || (sudo apt-get update && sudo apt-get install -y gcc)    # for Triton
  - pip install "ray[data,default,tune]==2.61.0" torch==2.14.1 transformers==5.27.1 /tmp/depool-ray-dist/*.whl
  - pip install --force-reinstall --no-deps /tmp/depool-ray-dist/*.whl
head_setup_commands: []
worker_setup_commands: []

# These run inside the node's own container, where no other Ray lives.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
