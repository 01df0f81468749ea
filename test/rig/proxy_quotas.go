package rig

import (
	"encoding/json"
	"net/http"
)

// defaultVCPUQuota is high enough for any instance type.
const defaultVCPUQuota = 10000

// SetVCPUQuota gives the account its own value for an EC2 quota, such as L-DB2E81BA. It does not make launches fail.
func (a *AWS) SetVCPUQuota(code string, vCPUs int) { a.vCPUQuotas.Store(code, vCPUs) }

// getQuota answers for Service Quotas, where moto knows nothing of EC2. A quota that was never set has only a default.
func (a *AWS) getQuota(r *request) reply {
	var input struct{ QuotaCode string }
	if err := json.Unmarshal(r.Body, &input); err != nil {
		return r.refuse(http.StatusBadRequest, "IllegalArgumentException", "%v", err)
	}
	value, applied := a.vCPUQuotas.Load(input.QuotaCode)
	if r.Action == "servicequotas:GetAWSDefaultServiceQuota" {
		value = defaultVCPUQuota
	} else if !applied {
		return r.refuse(http.StatusBadRequest, "NoSuchResourceException", "The quota has no applied value.")
	}
	return jsonReply(jsonObject{"Quota": jsonObject{"QuotaCode": input.QuotaCode, "Value": value}})
}
