package rig

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/cloud"
)

// Region is the only region that the rig knows. Its zones are a to f.
const Region = "us-east-1"

// AWSOptions describes an account. Every field is optional.
type AWSOptions struct {
	// Cluster names the EKS cluster.
	Cluster string
	// NodeGroupQuota is 30 by default. It binds only calls made through URL.
	NodeGroupQuota int
	// Launches is how every group's launches are answered, until [AWS.SetLaunches].
	Launches Launches
}

// AWS is an emulated account of its own, with one EKS cluster. It is a proxy
// that adds to moto what EKS and Auto Scaling do and moto does not. Sizes, tags,
// instances and activities are kept here, because moto is too slow to be polled.
type AWS struct {
	// URL is the endpoint for the program under test, and Config leads to it.
	// Calls to it are recorded, and meet the injected faults.
	URL    string
	Config aws.Config

	Account, Cluster string
	// Subnets holds a subnet id for each zone.
	Subnets map[string]string

	// The test's own clients are neither recorded nor disturbed.
	EKS         *eks.Client
	AutoScaling *autoscaling.Client
	EC2         *ec2.Client

	moto        *Moto
	front, back *httptest.Server
	quota       int
	launches    Launches
	recorder

	mu         sync.Mutex
	version    string
	nodeGroups map[string]*nodeGroupState
	asgs       map[string]*asgState
	images     map[string]Image
	instances  []*LaunchedInstance
	// reads holds moto's answers since the last write, by request.
	reads map[string]reply

	// vCPUQuotas holds the values that tests have set, by quota code.
	vCPUQuotas sync.Map
	// clusterSecurityGroup is guarded by mu.
	clusterSecurityGroup string
}

// NewAccount opens an account with an EKS cluster and no node groups.
func (m *Moto) NewAccount(ctx context.Context, options AWSOptions) (*AWS, error) {
	number := m.accounts.Add(1)
	a := &AWS{
		Account: fmt.Sprint(111100000000 + number),
		Cluster: cmp.Or(options.Cluster, fmt.Sprint("cluster-", number)),
		Subnets: map[string]string{},

		moto:       m,
		quota:      cmp.Or(options.NodeGroupQuota, 30),
		launches:   options.Launches,
		reads:      map[string]reply{},
		version:    "1.34",
		nodeGroups: map[string]*nodeGroupState{},
		asgs:       map[string]*asgState{},
		images:     map[string]Image{},
	}
	a.front, a.back = httptest.NewServer(a.handler(a.serveRecorded)), httptest.NewServer(a.handler(a.serve))
	a.URL, a.Config = a.front.URL, sdkConfig(a.front.URL)
	own := sdkConfig(a.back.URL)
	a.EKS, a.AutoScaling, a.EC2 = eks.NewFromConfig(own), autoscaling.NewFromConfig(own), ec2.NewFromConfig(own)

	if err := a.createCluster(ctx); err != nil {
		a.Close()
		return nil, fmt.Errorf("create EKS cluster %s: %w", a.Cluster, err)
	}
	return a, nil
}

func sdkConfig(url string) aws.Config {
	return aws.Config{
		Region: Region, BaseEndpoint: &url, HTTPClient: cloud.PlainBodies{HTTPClient: http.DefaultClient},
		Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", ""),
	}
}

func (a *AWS) createCluster(ctx context.Context) error {
	subnets, err := a.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{})
	if err != nil {
		return err
	}
	var ids []string
	for _, subnet := range subnets.Subnets {
		a.Subnets[*subnet.AvailabilityZone] = *subnet.SubnetId
		ids = append(ids, *subnet.SubnetId)
	}
	_, err = a.EKS.CreateCluster(ctx, &eks.CreateClusterInput{
		Name: &a.Cluster, RoleArn: a.role("cluster"), ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: ids},
	})
	return err
}

func (a *AWS) role(name string) *string { return new("arn:aws:iam::" + a.Account + ":role/" + name) }

// AutoscalerCloudConfig is the --cloud-config file that keeps Cluster
// Autoscaler to this account: most of its clients ignore AWS_ENDPOINT_URL.
func (a *AWS) AutoscalerCloudConfig() (file string) {
	for i, service := range []string{"autoscaling", "ec2", "eks"} {
		file += fmt.Sprintf("[ServiceOverride \"%d\"]\nService = %s\nRegion = %s\nSigningRegion = %[3]s\nURL = %s\n", i, service, Region, a.URL)
	}
	return file
}

// Close stops the proxy.
func (a *AWS) Close() {
	a.front.Close()
	a.back.Close()
	a.locked(func() {
		for _, asg := range a.asgs {
			for len(asg.pending) > 0 {
				asg.cancelNewestLaunch()
			}
		}
	})
}

func (a *AWS) handler(serve func(*request) reply) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		r, err := readRequest(in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer := serve(r)
		if answer.errorType != "" {
			w.Header().Set("X-Amzn-Errortype", answer.errorType)
		}
		w.WriteHeader(answer.status)
		_, _ = w.Write(answer.body)
	}
}

func (a *AWS) serveRecorded(r *request) reply {
	a.identifyGroups(&r.Call)
	if failure := a.record(r.http.Context(), r.Call); failure != NoFailure {
		return failure.reply(r)
	}
	r.quota = a.quota
	return a.serve(r)
}

func (a *AWS) serve(r *request) reply {
	switch r.Action {
	case "eks:DescribeCluster":
		return a.describeCluster(r)
	case "eks:CreateNodegroup":
		return a.createNodegroup(r)
	case "eks:DescribeNodegroup":
		return a.correctNodegroup(r, a.forward(r))
	case "eks:UpdateNodegroupConfig":
		return a.updateNodegroupConfig(r)
	case "eks:TagResource":
		return a.tagNodegroup(r)
	case "eks:DeleteNodegroup":
		return a.deleteNodegroup(r)
	case "autoscaling:CreateAutoScalingGroup":
		return a.addASG(r)
	case "autoscaling:DeleteAutoScalingGroup":
		return a.deleteASG(r)
	case "autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags":
		return a.writeTags(r)
	case "autoscaling:DescribeAutoScalingGroups":
		return a.describeASGs(r)
	case "autoscaling:SetDesiredCapacity", "autoscaling:UpdateAutoScalingGroup":
		return a.resizeASG(r)
	case "autoscaling:TerminateInstanceInAutoScalingGroup":
		return a.terminateInstance(r)
	case "autoscaling:SuspendProcesses", "autoscaling:ResumeProcesses":
		return a.forwardASGChange(r)
	case "autoscaling:DescribeScalingActivities":
		return a.describeActivities(r)
	case "servicequotas:GetServiceQuota", "servicequotas:GetAWSDefaultServiceQuota":
		return a.getQuota(r)
	case "ec2:DescribeImages":
		return a.describeImages(r)
	case "ec2:DescribeInstanceTypes", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeAvailabilityZones":
		if len(r.list("InstanceType.%d")) > 100 {
			return r.refuse(http.StatusBadRequest, "InvalidParameterValue", "at most 100 instance types can be named")
		}
		return a.moto.forwardOnce(a.Account, r)
	default:
		return a.forward(r)
	}
}

// forward passes a call to moto. A read that was answered since the last write gets the same answer again.
func (a *AWS) forward(r *request) reply {
	if r.IsWrite() {
		defer a.locked(func() { a.reads = map[string]reply{} })
		return a.moto.forward(a.Account, r)
	}
	key := r.region + " " + r.http.URL.RequestURI() + " " + string(r.Body)
	a.mu.Lock()
	reads := a.reads // A write replaces the map, so an answer from before the write is not kept.
	answer, known := reads[key]
	a.mu.Unlock()
	if !known {
		if answer = a.moto.forward(a.Account, r); answer.ok() {
			a.locked(func() { reads[key] = answer })
		}
	}
	return answer
}

// locked runs a short function over the proxy's state.
func (a *AWS) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}
