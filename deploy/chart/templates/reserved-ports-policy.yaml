{{- if and (dig "reservedPorts" true .Values.admissionPolicy) (not (include "oxide-ccm.isRemote" .)) }}
{{- $reserved := include "oxide-ccm.isReserved" . }}
# kube-proxy gives a Service's ports on a Node's address to its pods before the CCM can withdraw that
# address. So adding port 22 would take the Node's own SSH, and then cost the Service its other ports.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: oxide-ccm-reserved-ports
  labels:
    {{- include "oxide-ccm.labels" . | nindent 4 }}
spec:
  # The CCM checks again, so a fault here must not block Services.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}
  matchConditions:
    - name: ours
      expression: >-
        object.spec.type == 'LoadBalancer' &&
        {{- if include "oxide-ccm.config" . | fromYaml | dig "loadBalancer" "requireClass" false | include "oxide-ccm.isOn" }}
        {{- /* A Service with no class stays ours if it had its address before requireClass was set. */}}
        (has(object.spec.loadBalancerClass) || oldObject.status.?conditions.orValue([]).exists(c, c.type == 'OxideServing')) &&
        {{- end }}
        object.spec.?loadBalancerClass.orValue('') in ['', 'oxide.computer/load-balancer']
    # The CCM lists ports for a Node's address, and none for the floating IP beside it.
    - name: has-a-nodes-address
      expression: >-
        [true, false].all(listsPorts,
          oldObject.status.?loadBalancer.?ingress.orValue([]).exists(entry, has(entry.ports) == listsPorts))
  variables:
    {{- range $name, $object := dict "before" "oldObject" "after" "object" }}
    - name: {{ $name }}
      expression: >-
        {{ $object }}.spec.ports.map(p,
          {{- $reserved | nindent 10 }},
          p.protocol + '/' + string(p.port))
    {{- end }}
    - name: added
      expression: variables.after.filter(port, !(port in variables.before))
  validations:
    - expression: variables.added.size() == 0
      messageExpression: >-
        'Nodes use port ' + variables.added[0] + ' themselves, and this Service has a floating IP, which shares the ports of its Node. ' +
        'Change to an external subnet first: set oxide.computer/subnet-pool in place of any other choice of type, pool or address. ' +
        'That changes the public IP. Add the port once the status shows only the new address.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: oxide-ccm-reserved-ports
  labels:
    {{- include "oxide-ccm.labels" . | nindent 4 }}
spec:
  policyName: oxide-ccm-reserved-ports
  validationActions: [Deny]
{{- end }}
