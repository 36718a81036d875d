# Tests one node. Set the node's name, its count of GPUs and your image, then:
#   kubectl create -f job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: nodeproof-
  labels:
    app.kubernetes.io/name: nodeproof
spec:
  # A second try that passes would hide the fault.
  backoffLimit: 0
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeproof
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/hostname: node17
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        # A node under repair is cordoned.
        - key: node.kubernetes.io/unschedulable
          operator: Exists
      containers:
        - name: nodeproof
          image: nodeproof:0.2.0
          # Never pull this bare name from a public registry. With your own registry's name in the
          # image, make this IfNotPresent.
          imagePullPolicy: Never
          # The whole summary goes to the log. The verdict's line comes last, since a failed pod's
          # status keeps only the log's tail. The shell hands SIGTERM on, and waits for the report.
          command: ["/bin/sh", "-c"]
          args:
            - |
              report=${TMPDIR:-/tmp}/report.json
              nodeproof check --json "$report" &
              check=$!
              trap 'kill "$check"; wait "$check"' TERM
              wait "$check"
              nodeproof report "$report" --quiet
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              # All of the node's: the rest would go untested.
              nvidia.com/gpu: 8
              # The host's memory test keeps within this.
              memory: 64Gi
          securityContext:
            allowPrivilegeEscalation: false
            runAsNonRoot: true
            capabilities:
              drop: ["ALL"]
          volumeMounts:
            - name: shared-memory
              mountPath: /dev/shm
      volumes:
        # NCCL needs more than a container's 64 MiB.
        - name: shared-memory
          emptyDir:
            medium: Memory
