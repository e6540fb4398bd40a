/** The title of each page below /inventory. */
export const inventoryTabs = {
  images: 'Images',
  releases: 'Helm releases',
  upgrade: 'Upgrade',
  security: 'Security',
  certificates: 'Certificates',
};
