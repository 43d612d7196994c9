package render

import (
	"slices"

	"klamm/admin"
)

// ACLs lists ACLs as kafka-acls does: under each of the principals, if any were asked about.
func ACLs(result admin.ACLs, principals []string) View {
	return aclView(result, "", func(page *Page) {
		if len(principals) == 0 {
			aclBlocks(page, "Current", result.ACLs)
		}
		for _, principal := range principals {
			page.Line("ACLs for principal `%s`", principal)
			aclBlocks(page, "Current", slices.DeleteFunc(slices.Clone(result.ACLs), func(acl admin.ACL) bool { return acl.Principal != principal }))
		}
	})
}

// AddedACLs shows new ACLs and, like Kafka, all that their resources have now.
func AddedACLs(added, current admin.ACLs) View {
	if added.DryRun {
		return aclView(added, "Would add", func(page *Page) { aclBlocks(page, "Would add", added.ACLs) })
	}
	return aclView(added, "Added", func(page *Page) {
		aclBlocks(page, "Adding", added.ACLs)
		aclBlocks(page, "Current", current.ACLs)
	})
}

// RemovedACLs shows what was removed. Kafka's lines show only what is left.
func RemovedACLs(removed, current admin.ACLs) View {
	if removed.DryRun {
		return aclView(removed, "Would remove", func(page *Page) { aclBlocks(page, "Would remove", removed.ACLs) })
	}
	return aclView(removed, "Removed", func(page *Page) { aclBlocks(page, "Current", current.ACLs) })
}

func aclView(result admin.ACLs, change string, text func(*Page)) View {
	return View{Value: result, Text: text, Table: func(page *Page) {
		var rows [][]string
		for _, acl := range result.ACLs {
			rows = append(rows, []string{
				acl.ResourceType.String(), acl.ResourceName, acl.PatternType.String(), acl.Principal, acl.Host, acl.Operation.String(), acl.Permission.String(),
			})
		}
		if len(rows) > 0 {
			page.Table([]string{"RESOURCE", "NAME", "PATTERN", "PRINCIPAL", "HOST", "OPERATION", "PERMISSION"}, rows)
		}
		if change != "" {
			page.Line("%s %d ACL%s.", change, len(rows), plural(len(rows)))
		} else if len(rows) == 0 {
			page.Line("No ACLs.")
		}
	}}
}

// aclBlocks keeps the stray spaces of Kafka's lines.
func aclBlocks(page *Page, heading string, acls []admin.ACL) {
	sameResource := func(i, j int) bool {
		return j >= 0 && j < len(acls) &&
			acls[i].ResourceType == acls[j].ResourceType && acls[i].ResourceName == acls[j].ResourceName && acls[i].PatternType == acls[j].PatternType
	}
	for i, acl := range acls {
		before, after := "", ""
		if !sameResource(i, i-1) {
			page.Line("%s ACLs for resource `ResourcePattern(resourceType=%s, name=%s, patternType=%s)`: ", heading, acl.ResourceType, acl.ResourceName, acl.PatternType)
			before = " "
		}
		if !sameResource(i, i+1) {
			after = " \n"
		}
		page.Line(before+"\t(principal=%s, host=%s, operation=%s, permissionType=%s)"+after, acl.Principal, acl.Host, acl.Operation, acl.Permission)
	}
}
