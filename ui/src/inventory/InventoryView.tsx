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
      {Page ? <Page /> : <Empty title="There is no such page" />}
    </>
  );
}
