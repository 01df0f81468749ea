package rig

// Region is the only region that the rig knows.
const Region = "us-east-1"

// AWS is one EKS cluster's view of an emulated account.
type AWS struct {
	// URL is the endpoint of every service.
	URL string
}
