# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: podmuster
    rules:
      - alert: PodmusterWebhookDown
        expr: absent(podmuster_webhook_podgroup_errors_total)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No webhook pod answers, so Jobs and their pods cannot be created in managed namespaces.
          description: Run `podmuster doctor`, and look at the pods of the Deployment podmuster-webhook.
      - alert: PodmusterNoLeader
        expr: absent(podmuster_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so gated pods are not released.
          description: Look at the logs of podmuster-controller. In an emergency, run `podmuster release -A`.
      - alert: PodmusterCertificateExpiring
        expr: min by (certificate) (podmuster_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's {{ $labels.certificate }} certificate expires in {{ $value | humanizeDuration }}.
          description: Its rotation is overdue. The logs of podmuster-controller say what stops it.
      - alert: PodmusterWebhookSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(podmuster_webhook_request_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes more than a second.
          description: Raise webhook.replicas or the webhook's CPU request, and check the API server's latency.
      - alert: PodmusterPodGroupsNotCreated
        expr: sum(rate(podmuster_webhook_podgroup_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook cannot create PodGroups.
          description: Its logs have the API server's answer. A missing PodGroup CRD is one cause.
      - alert: PodmusterWritesFailing
        expr: sum by (kind) (rate(podmuster_write_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller keeps failing to write {{ $labels.kind }} objects.
          description: Its logs have the API server's answer.
      - alert: PodmusterReconcileFailing
        expr: sum(rate(podmuster_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller keeps meeting an error that it does not expect.
          description: Its logs have the traceback.
      - alert: PodmusterJobWaitingLong
        expr: max(podmuster_oldest_wait_seconds) > 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A job has waited {{ $value | humanizeDuration }}.
          description: '`podmuster jobs -A` shows which, and `podmuster explain` says why.'
