import { History } from 'lucide-react';
import { moment } from '../api/moment';
import { useAddress, withQuery } from '../app/address';
import { Heading } from '../parts/Heading';
import { Empty } from '../parts/States';
import { Tabs } from '../parts/Tabs';
import { Certificates, Security, Upgrade } from './Checks';
import { Images } from './Images';
import { Releases } from './Releases';
import { inventoryTabs } from './tabs';

const pages = new Map(
  Object.entries({ images: Images, releases: Releases, upgrade: Upgrade, security: Security, certificates: Certificates }),
);

/** The others need what is never recorded: the values of Secrets, or a member's version and metrics. */
const withPast = ['images', 'security'];

export function InventoryView({ tab }: { tab: string }) {
  const [{ cluster, namespace }] = useAddress();
  const Page = pages.get(tab);
  return (
    <>
      <Heading title="Inventory" note="What runs where, and what will break" />
      <Tabs
        label="Parts of the inventory"
        tabs={inventoryTabs}
        current={tab}
        urlOf={(id) => withQuery(`/inventory/${id}`, { cluster, namespace })}
      />
      {!Page ? (
        <Empty title="There is no such page" />
      ) : moment && !withPast.includes(tab) ? (
        <Empty icon={History} title="This is not recorded">
          It is read from the clusters themselves, and so only in the present.
        </Empty>
      ) : (
        <Page />
      )}
    </>
  );
}
