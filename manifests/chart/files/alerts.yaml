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
