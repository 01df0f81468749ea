# Prometheus rules for nodewake. The chart wraps them in a PrometheusRule, and
# a plain Prometheus can load this file as it is.
#
# A labelled counter appears with its first event, which increase() does not
# see. The `unless ... offset` halves catch that one.
groups:
  - name: nodewake-webhook
    rules:
      - alert: NodewakeWebhookFailingOpen
        expr: |
          sum by (name) (
            increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]nodewake[.]io"}[15m]) > 0
            or apiserver_admission_webhook_fail_open_count{name=~".+[.]nodewake[.]io"}
            unless apiserver_admission_webhook_fail_open_count offset 15m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: The API server cannot reach nodewake, and admits pods unrouted.
          description: Check the webhook's pods, and that the control plane's security group may reach their port.
      - alert: NodewakeWebhookFailingClosed
        expr: |
          sum by (name) (
            increase(apiserver_admission_webhook_rejection_count{name=~".+[.]nodewake[.]io", error_type="calling_webhook_error"}[5m]) > 0
            or apiserver_admission_webhook_rejection_count{name=~".+[.]nodewake[.]io", error_type="calling_webhook_error"}
            unless apiserver_admission_webhook_rejection_count offset 5m
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: The API server cannot reach nodewake, and refuses the pods of pools with failurePolicy Fail.
          description: Bring the webhook back, or delete its MutatingWebhookConfiguration to let pods in unrouted.
      - alert: NodewakePodsMissedReview
        expr: |
          sum by (pool) (
            increase(nodewake_pods_caught_up_total[15m]) > 0
            or nodewake_pods_caught_up_total unless nodewake_pods_caught_up_total offset 15m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods of pool {{ $labels.pool }} missed their review, and got only its tolerations afterwards.
          description: The webhook was away or cannot be reached. Run nodewake doctor.
      - alert: NodewakeWebhookDown
        expr: absent(nodewake_registration_in_step)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No webhook replica is running, so no pod is routed.
          description: Look at the events and logs of the webhook's Deployment.
      - alert: NodewakeRegistrationOutOfStep
        expr: max(nodewake_registration_in_step) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The MutatingWebhookConfiguration does not match the config.
          description: The webhook's log says why. Check that nothing else keeps rewriting it.
      - alert: NodewakeReviewErrors
        expr: |
          sum(
            increase(nodewake_reviews_total{outcome="error"}[15m]) > 0
            or nodewake_reviews_total{outcome="error"} unless nodewake_reviews_total offset 15m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook could not review some pods, and admitted them unrouted.
          description: Its log names the pods and the cause.
      - alert: NodewakeCertificateExpiring
        expr: min(nodewake_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate ends within a week and has not been renewed.
          description: Look at the webhook's log or, with cert-manager, at the Certificate's status.

  - name: nodewake-sync
    rules:
      - alert: NodewakeSyncFailing
        expr: time() - max(nodewake_sync_last_success_timestamp_seconds) > 1800 or absent(nodewake_sync_last_success_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The syncer is down, or its passes keep failing, so tags may be stale.
          description: Its log names the node group and any IAM action that is denied.
      - alert: NodewakeInventoryStale
        expr: time() - min(nodewake_inventory_timestamp_seconds) > 1800
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The node inventory is missing or old. Once it is an hour old, verified pools stop pinning pods.
          description: Check that the syncer runs and may write the ConfigMap nodewake-inventory.
      - alert: NodewakeTagsReverted
        expr: sum by (nodegroup) (increase(nodewake_sync_reverted_tags_total[6h])) > 2
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing nodewake's tags on {{ $labels.nodegroup }}.
          description: Have the tool that manages its Auto Scaling group ignore them, or list the group in sync.exclude.
      - alert: NodewakeTagsSkipped
        expr: max by (nodegroup) (nodewake_sync_skipped_tags) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Some tags of {{ $labels.nodegroup }} cannot be written, so it may not wake for every pod that it could run.
          description: nodewake sync --dry-run lists them with the reason.
      - alert: NodewakePoolHasNoHealthyGroup
        # A failed launch rules a group out for three minutes, so the gauge can rise between two tries.
        expr: max by (pool) (min_over_time(nodewake_wake_pool_healthy_groups[5m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No node group of pool {{ $labels.pool }} can deliver a node.
          description: nodewake status gives each group's cause. Add a group of another instance type, zone or capacity type.
      - alert: NodewakeLaunchesFailing
        # Running out of capacity now and then is normal. The other causes stay until someone acts.
        expr: |
          sum by (nodegroup, reason) (
            increase(nodewake_wake_failed_launches_total{reason!="NoCapacity"}[30m]) > 0
            or nodewake_wake_failed_launches_total{reason!="NoCapacity"} unless nodewake_wake_failed_launches_total offset 30m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: AWS refuses launches in {{ $labels.nodegroup }} ({{ $labels.reason }}).
          description: nodewake doctor and the events of the waiting pods give AWS's own message.
      - alert: NodewakeFallingBack
        expr: sum by (pool) (increase(nodewake_wake_fallbacks_total[1h])) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: For hours, pods of pool {{ $labels.pool }} have been sent on from groups that cannot deliver a node.
          description: They may run on costlier nodes than you meant. Review the pool's groups and its prefer.
      - alert: NodewakeWakingSlow
        expr: histogram_quantile(0.5, sum by (pool, le) (rate(nodewake_wake_node_seconds_bucket[30m]))) > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most pods of pool {{ $labels.pool }} for which a node is started wait over ten minutes for it.
          description: If nodewake_wake_launch_seconds is high too, launches fail or queue. Otherwise the nodes start slowly.
      - alert: NodewakePodsHeld
        expr: max by (pool) (nodewake_wake_held_pods) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: For an hour, pool {{ $labels.pool }} has always had pods that nodewake holds for a coming node.
          description: No single pod is held beyond startTimeout. The pods' events say what they wait for.
      - alert: NodewakeNotSteering
        # An autoscaler that has never allowed steering is a choice, which doctor reports.
        expr: max(nodewake_wake_steering) == 0 and max(max_over_time(nodewake_wake_steering[1d])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: nodewake has stopped steering the autoscaler, so pods get their nodes at its own pace.
          description: nodewake doctor and the syncer's log say why.

  - name: nodewake-provision
    rules:
      - alert: NodewakeProvisionFailing
        expr: time() - max(nodewake_provision_last_success_timestamp_seconds) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The provisioner cannot give some pool its node groups.
          description: Its log and the events in its namespace name the pool, the group and the cause.

  - name: nodewake
    rules:
      - alert: NodewakeConfigInvalid
        expr: min(nodewake_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config file is invalid. Running pods keep the last good one, but new ones cannot start.
          description: The log names the field.
