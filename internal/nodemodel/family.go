package nodemodel

import (
	"strings"

	"github.com/nodewake/nodewake/internal/cloud"
)

// family is a kind of AMI, which decides what the kubelet reserves and which volume it uses.
type family int

const (
	// unknownFamily is a custom AMI, or an AMI type newer than this code.
	unknownFamily family = iota
	amazonLinux
	bottlerocket
	windows
)

func familyOf(g *cloud.Group) family {
	switch amiType := amiTypeOf(g); {
	case strings.HasPrefix(amiType, "AL2_"), strings.HasPrefix(amiType, "AL2023_"):
		return amazonLinux
	case strings.HasPrefix(amiType, "BOTTLEROCKET_"):
		return bottlerocket
	case strings.HasPrefix(amiType, "WINDOWS_"), g.Image != nil && g.Image.Windows:
		return windows
	default:
		return unknownFamily
	}
}

func amiTypeOf(g *cloud.Group) string {
	if g.Nodegroup == nil {
		return ""
	}
	return string(g.Nodegroup.AmiType)
}

// amiName joins the AMI's type and its name, in upper case.
func amiName(g *cloud.Group) string {
	if g.Image == nil {
		return amiTypeOf(g)
	}
	return amiTypeOf(g) + " " + strings.ToUpper(g.Image.Name)
}

// volume returns the device that holds ephemeral storage, and its size when nothing sets one.
func (f family) volume() (device string, defaultGiB int64) {
	switch f {
	case bottlerocket:
		return "/dev/xvdb", 20
	case windows:
		return "/dev/sda1", 50
	default:
		return "/dev/xvda", 20
	}
}

var windowsBuilds = map[string]string{"2019": "10.0.17763", "2022": "10.0.20348", "2025": "10.0.26100"}

// windowsBuild reads the release from an AMI type, or from a name such as Windows_Server-2022-English-Core.
func windowsBuild(g *cloud.Group) string {
	for year, build := range windowsBuilds {
		if strings.Contains(amiTypeOf(g), "_"+year+"_") || g.Image != nil && strings.Contains(g.Image.Name, "Server-"+year) {
			return build
		}
	}
	return ""
}
